"""Short texts in several languages."""

ENGLISH = (
    "The bakery on the corner opens before it is light, and the first bread is gone by seven. "
    "Its owner learned the trade from an aunt who had never written a recipe down. "
    "He says that the oven is older than the house, and that he would not know how to replace it. "
    "On Sundays there is a queue all the way to the bridge."
)
MORE_ENGLISH = (
    "A chess clock has two faces, and only one of them runs at a time. "
    "When a player has made a move, she presses the button that is on her side. "
    "Those who think for too long will lose the game, however well their pieces may stand. "
    "Most of the clubs have now changed to clocks that add a few seconds after each move."
)
SPANISH = (
    "Los apicultores trasladan sus colmenas hacia las montañas cuando terminan las flores del valle. "
    "Viajan durante la noche porque las abejas permanecen tranquilas mientras refresca. "
    "Algunos propietarios cobran unos tarros por dejarlas junto a sus castaños. "
    "Las mieles oscuras alcanzan después los precios más altos en los mercados."
)
MORE_SPANISH = (
    "El museo cerrará la sala de los mapas hasta que acaben las obras del tejado. "
    "La directora espera que las piezas más frágiles se puedan ver en la biblioteca. "
    "Nadie sabe todavía cuánto costará reparar los daños de la última tormenta."
)
RUSSIAN = (
    "Зимой паромы перестают ходить, и жители островов прокладывают дороги по льду. "
    "Каждое утро дежурные измеряют его толщину и расставляют вдоль колеи еловые ветки. "
    "Грузовикам разрешают выезжать только после долгих морозов, когда стихают ветры."
)
GERMAN = (
    "Die Feuerwehr des Dorfes übt an jedem zweiten Samstag hinter der alten Schule. "
    "Seit dem letzten Sommer gehören ihr auch mehrere Jugendliche aus dem Nachbarort an. "
    "Ein neues Fahrzeug kann sich die Gemeinde aber erst in drei Jahren leisten."
)
# With the marks for vowels, which the rules for Arabic leave out.
ARABIC = (
    "يَخْرُجُ الصَّيَّادُونَ إِلَى الْبَحْرِ قَبْلَ طُلُوعِ الشَّمْسِ وَيَعُودُونَ عِنْدَ الظُّهْرِ. "
    "تَنْتَظِرُهُمُ الْعَائِلَاتُ عَلَى الشَّاطِئِ لِتُسَاعِدَهُمْ فِي حَمْلِ السِّلَالِ الثَّقِيلَةِ. "
    "ثُمَّ يَبِيعُونَ السَّمَكَ فِي السُّوقِ الْقَدِيمِ وَيُصْلِحُونَ الشِّبَاكَ حَتَّى الْمَسَاءِ."
)
CROATIAN = (
    "Pčelari sele svoje košnice u planine kada u dolini prestane cvatnja. "
    "Putuju noću, jer su pčele mirne dok je zrak hladan. "
    "Neki vlasnici zemlje traže nekoliko staklenki meda za mjesto pokraj svojih kestena."
)
SWAHILI = (
    "Wavuvi huondoka kabla ya jua kuchomoza na hurudi mchana wakiwa na samaki wengi. "
    "Familia zao huwasubiri ufukweni ili kuwasaidia kubeba vikapu vizito hadi sokoni."
)
